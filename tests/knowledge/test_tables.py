"""Holds the tables to their own shape."""

import fnmatch
from datetime import date

import pytest
from packaging.version import Version

from labelcheck.data import load_data
from labelcheck.knowledge import catalogue
from labelcheck.knowledge.cards import amd_target, find_gpu
from labelcheck.knowledge.cuda import library_names, supplied_by
from labelcheck.knowledge.releases import as_of, is_listed, resolve

TOPICS = load_data("releases/index")["topics"]
FIELDS = {
    *("source", "releases", "versions", "python", "requires", "extras", "imports", "cuda", "cudnn"),
    "on_demand",
    *("exact_cuda", "libraries", "cudnn_for", "ships", "finds_wheels", "preload", "indexes"),
    *("index_bundles", "also_imports"),
    *("follows", "find_links", "compiles", "ignored_flags", "refused_flags", "checked"),
}


@pytest.mark.parametrize("topic", TOPICS)
def test_each_entry_has_a_source_and_ranges_that_do_not_overlap(topic):
    table = load_data(f"releases/{topic}")
    assert sorted(table) == TOPICS[topic].split()
    for name, entry in table.items():
        assert entry["source"], name
        versions = [Version(v) for each in entry["releases"] for v in each["versions"].split()]
        assert versions == sorted(set(versions)), name
        assert Version(entry["checked"]) >= versions[-1], name
        assert all(set(entry | each) <= FIELDS for each in entry["releases"]), name


@pytest.mark.parametrize("topic", TOPICS)
def test_each_range_names_only_known_packages_and_libraries(topic):
    for name, entry in load_data(f"releases/{topic}").items():
        for each in entry["releases"]:
            release = resolve(name, "==" + each["versions"].split()[0])
            assert release.libraries <= library_names("toolkit cudnn nccl"), name
            for needed in (each.name for each in release.dependencies(release.extras)):
                is_known = is_listed(needed) or supplied_by("pip", needed)
                assert is_known or catalogue.find("pip", needed), (name, needed)


def test_the_other_tables_give_their_date_and_sources():
    names = ("bases", "services", "libraries", "builds", "accelerators")
    bases, services, libraries, builds, cards = tables = [load_data(name) for name in names]
    assert all(isinstance(day, date) for day in (as_of(), *(table["as_of"] for table in tables)))
    entries = [
        *(*bases["base"], *bases["fact"], bases["distributions"], *services["service"]),
        *(*libraries["pip"], *libraries["conda"], *libraries["system"]),
        *builds["architectures"].values(),
        *(entry for channel in builds["conda"].values() for entry in channel.values()),
        *(cards["nvidia"], cards["amd"]),
    ]
    assert [entry for entry in entries if not entry.get("source")] == []


@pytest.mark.parametrize("manager", ["pip", "conda", "system"])
def test_each_package_says_up_to_which_release_it_was_checked(manager):
    listed = " ".join(TOPICS.values()).split()
    for names, entry in load_data("packages")[manager].items():
        if entry["checked"] == "releases":
            assert any(fnmatch.filter(listed, name) for name in names.split()), names
            # What a package brings is a fact about each name, and changes with its releases.
            assert "brings" not in entry or all(map(is_listed, names.split())), names
        elif entry["checked"] != "any":
            assert Version(entry["checked"]), names


def test_no_card_hides_another():
    cards = load_data("accelerators")
    for family in cards["nvidia"]["families"]:
        assert all(find_gpu(model).model == model for model in family["models"].split(", "))
    for family in cards["amd"]["families"]:
        assert {amd_target(model) for model in family["models"].split(", ")} == {family["target"]}
