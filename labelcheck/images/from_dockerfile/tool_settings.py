"""What the tools in a stage have been configured to do, which later commands depend on."""

from dataclasses import dataclass, field, replace


@dataclass(eq=False, repr=False, slots=True)
class ToolSettings:
    system_python: str | None = None  # its version; "" if unknown, and None if it is the base's
    pythons: dict[str, str] = field(default_factory=dict)  # versions by prefix; "" if unknown
    seeing_system: frozenset[str] = frozenset()  # prefixes that also import the system's packages
    pip: dict[str, str] = field(default_factory=dict)  # from `pip config set`, by long option
    poetry: dict[str, str] = field(default_factory=dict)  # from `poetry config`
    conda_installer: str = ""  # the distribution that was downloaded, such as `miniforge`
    conda_channels: tuple[str, ...] = ()  # from `conda config`, in order of priority
    login_environment: str | None = None  # the conda environment that a login shell activates
    install_prefix: str = "/usr/local"  # where `make install` and the like put programs
    clones: dict[str, str] = field(default_factory=dict)  # the URL of each git clone, by folder

    def copy(self) -> "ToolSettings":
        return replace(
            self,
            pythons=dict(self.pythons),
            pip=dict(self.pip),
            poetry=dict(self.poetry),
            clones=dict(self.clones),
        )
