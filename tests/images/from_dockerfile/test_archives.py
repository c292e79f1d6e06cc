"""Where a package ends up once it is packed and unpacked. A row is commands, and a folder."""

import pytest


@pytest.mark.parametrize(
    ("commands", "folder", "verdict"),
    [
        ("tar -cf /x.tar /a && tar -xf /x.tar -C /out", "/out/a/lib", "gpu"),
        (
            "cd /a && tar cf /x.tar lib && tar rf /x.tar docs && tar xf /x.tar -C /out",
            "/out",
            "gpu",
        ),
        ("tar czf /x.tgz -C /a lib && tar xzf /x.tgz -C /out", "/out/lib", "gpu"),
        ("tar cfz /x.tgz -C /a . && cd /out && tar xf /x.tgz", "/out/lib", "gpu"),
        ("tar -cf /x.tar -C /a docs && tar -xf /x.tar -C /out", "/out", "cpu"),
        ("tar -cf /x.tar --exclude=lib /a && tar -xf /x.tar -C /out", "/out", "cpu"),
        ("tar -cf /x.tar /a && tar -xf /x.tar -C /out --strip-components=1", "/out/lib", "gpu"),
        ("tar -cf /x.tar /a && tar -tf /x.tar -C /out", "/out", "cpu"),
        ("tar -C /a -c . | tar -C /out -x", "/out/lib", "gpu"),
        ("tar -c /a > /x.tar && tar -x -C /out < /x.tar", "/out/a/lib", "gpu"),
        ("tar cf /x.tar /a && gzip /x.tar && tar xf /x.tar.gz -C /out", "/out/a/lib", "gpu"),
        ("tar czf /x.tgz /a && gunzip /x.tgz && tar xf /x.tar -C /out", "/out/a/lib", "gpu"),
        ("tar czf /x.tar.gz /a && zcat /x.tar.gz | tar x -C /out", "/out/a/lib", "gpu"),
        ("tar cf /out/x.tar /a && xz /out/x.tar && rm /out/x.tar.xz", "/out", "cpu"),
        ("tar cf /x.tar /a && xz -k /x.tar && tar xf /x.tar -C /out", "/out/a/lib", "gpu"),
        ("tar cf /x.tar /a && zstd /x.tar && tar xf /x.tar -C /out", "/out/a/lib", "gpu"),
        ("cd /a && zip -r /x lib && unzip /x.zip -d /out", "/out/lib", "gpu"),
        ("cd /a && zip -r /x.zip . -x 'lib/*' && unzip /x.zip -d /out", "/out", "cpu"),
        ("zip -r /x.zip /a && cd /out && unzip -l /x.zip", "/out", "cpu"),
    ],
)
def test_packing(verdict_of_copy, commands, folder, verdict):
    assert verdict_of_copy(commands, folder) == verdict
