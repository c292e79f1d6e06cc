"""Generated kustomizations: each container is as `kustomize build` prints it, or is not judged."""

import json
import random
import subprocess

import pytest
from ruamel.yaml import YAML

from labelcheck.project import Project

GPU = "nvidia.com/gpu"
TEMPLATE = ["spec", "template", "spec"]
TYPES = [
    ("apps/v1", "Deployment", TEMPLATE),
    ("apps/v1", "Deployment", TEMPLATE),
    ("apps/v1", "StatefulSet", TEMPLATE),
    ("apps/v1", "DaemonSet", TEMPLATE),
    ("apps/v1", "ReplicaSet", TEMPLATE),
    ("batch/v1", "Job", TEMPLATE),
    ("batch/v1", "CronJob", ["spec", "jobTemplate", *TEMPLATE]),
    ("v1", "Pod", ["spec"]),
    ("v1", "PodTemplate", ["template", "spec"]),
    ("v1", "ReplicationController", TEMPLATE),
    ("serving.knative.dev/v1", "Service", TEMPLATE),
    ("serving.kserve.io/v1beta1", "InferenceService", ["spec", "predictor"]),
    ("extensions/v1beta1", "Deployment", TEMPLATE),
]
NAMES = ["llm", "llm-big", "cache"]
CONTAINERS = ["main", "side", "extra"]
IMAGES = ["app", "app:1", "app:2", "docker.io/app:1", "r.io:5000/app:1", "app:1@sha256:ab", "app2"]
PATTERNS = ["llm.*", "llm|cache", "^llm$", "(a-)?llm", ".*-big", "[a-z]+", "a-llm", "ll", r"l{2}m"]
SELECTORS = ["a=x", "a==y", "a!=x", "a", "!b", "a in (x, y)", "b notin (x)", "a=x,b=y", "a=", "b>1"]


def nested(route, value):
    return {route[0]: nested(route[1:], value)} if route else value


class Generator(random.Random):
    def __init__(self, seed):
        super().__init__(seed)
        self.files = {}
        self.types = {name: self.choice(TYPES) for name in NAMES}
        self.spaces = {name: self.some(0.3, namespace=self.choice(["ml", "web"])) for name in NAMES}

    def some(self, chance, **fields):
        return {key: value for key, value in fields.items() if self.random() < chance}

    def pairs(self):
        return self.some(0.6, a=self.choice("xy"), b=self.choice("xy"))

    def limits(self):
        return {"limits": {GPU: self.randint(0, 4)}}

    def resource(self, name, pod, **metadata):
        version, kind, route = self.types[name]
        metadata = {"name": name, **self.spaces[name], **metadata}
        return {"apiVersion": version, "kind": kind, "metadata": metadata, **nested(route, pod)}

    def workload(self, name):
        containers = [
            {"name": each, "image": self.choice(IMAGES), **self.some(0.6, resources=self.limits())}
            for each in CONTAINERS[: self.randint(1, 2)]
        ]
        local = self.some(0.03, **{"config.kubernetes.io/local-config": "true"})
        metadata = self.some(0.8, labels=self.pairs(), annotations=self.pairs() | local)
        return self.resource(name, {"containers": containers}, **metadata)

    def target(self):
        version, kind, _ = self.types[self.choice(NAMES)]
        return self.some(
            0.22,
            kind=self.choice([kind, kind, ".*Set", "Job|Pod"]),
            name=self.choice(NAMES + PATTERNS),
            group=self.choice(["apps", "batch", "serving.*"]),
            version=version.rpartition("/")[2],
            namespace=self.choice(["ml", "default", "prod", "m.|web"]),
            labelSelector=self.choice(SELECTORS),
            annotationSelector=self.choice(SELECTORS),
        )

    def container_patch(self, name):
        resources = [
            *(self.limits() for _ in range(4)),
            None,
            {},
            {"limits": None},
            {"limits": {GPU: None}},
            {"limits": {"$patch": "delete"}},
            {"limits": {"$patch": "replace", "cpu": 1}},
            {"$patch": self.choice(["replace", "merge"]), "requests": {"cpu": 1}},
        ]
        return {
            "name": name,
            "image": self.choice(IMAGES),
            **self.some(0.7, resources=self.choice(resources)),
            **self.some(0.12, **{"$patch": self.choice(["delete", "delete", "replace"])}),
        }

    def strategic_merge(self, name):
        containers = list(map(self.container_patch, self.sample(CONTAINERS, self.randint(1, 2))))
        for each in containers:
            if each["name"] == "main" and self.random() < 0.5:
                del each["image"]
        if self.random() < 0.04:
            containers.append({"$patch": "replace"})
        pod = {"containers": containers, **self.some(0.04, **{"$patch": "replace"})}
        patch = self.resource(name, pod, **self.some(0.2, labels=self.pairs()))
        if self.random() < 0.15:
            patch["metadata"]["name"] = self.choice([f"a-{name}", f"{name}-z"])
        return patch | self.some(0.07, **{"$patch": self.choice(["delete", "delete", "replace"])})

    def operation(self, name):
        containers = "/".join(["", *self.types[name][2], "containers"])
        one = f"{containers}/{self.choice([0, 0, 0, 0, 0, 1])}"
        new = {"name": f"new{self.randrange(1000)}", "image": self.choice(IMAGES)}
        put = self.choice(["add", "replace"])
        return self.choice(
            [
                {"op": put, "path": f"{one}/resources", "value": self.limits()},
                {"op": put, "path": f"{one}/resources", "value": self.limits()},
                {"op": put, "path": f"{one}/resources/limits/nvidia.com~1gpu", "value": "5"},
                {"op": put, "path": f"{one}/image", "value": self.choice(IMAGES)},
                {"op": put, "path": self.choice([one, f"{containers}/-"]), "value": new},
                {"op": put, "path": "/metadata/name", "value": f"a-{name}"},
                {"op": put, "path": "/metadata/labels", "value": self.pairs()},
                {"op": "remove", "path": self.choice([one, f"{one}/resources"])},
                {"op": "copy", "from": f"{one}/name", "path": f"{one}/image"},
            ]
        )

    def json_patch(self):
        name = self.choice(NAMES)
        target = {"kind": self.types[name][1], "name": self.choice([name, f".*{name}.*"])}
        patch = [self.operation(name) for _ in range(self.randint(1, 2))]
        return {"target": self.some(0.3, **self.target()) | target, "patch": json.dumps(patch)}

    def patch(self):
        if self.random() < 0.35:
            return self.json_patch()
        name = self.choice(NAMES)
        entry = {"patch": json.dumps(self.strategic_merge(name))}
        if self.random() < 0.7:
            entry["target"] = self.target() | self.some(0.7, kind=self.types[name][1])
        return entry | self.some(0.03, options={"allowNameChange": True})

    def image(self):
        return {
            "name": self.choice([*IMAGES, "app", "app", "r.io:5000/app", ".*app", "a.p", "other"]),
            **self.some(0.5, newName=self.choice(["other", "app2", "r.io/b:3"]), newTag="9"),
            **self.some(0.12, digest="sha256:cd", tagSuffix="-gpu"),
        }

    def replacement(self):
        name = self.choice(NAMES)
        path = ".".join([*self.types[name][2], "containers.0.image"])
        target = {"select": {"kind": self.types[name][1], "name": name}, "fieldPaths": [path]}
        return {"source": {"name": "cache", "fieldPath": "metadata.name"}, "targets": [target]}

    def kustomization(self, folder, **settings):
        transformer = {"apiVersion": "builtin", "kind": "ImageTagTransformer"}
        transformer |= {"metadata": {"name": "t"}, "imageTag": self.image()}
        settings |= self.some(
            0.6,
            patches=[self.patch() for _ in range(self.randint(1, 2))],
            images=[self.image() for _ in range(self.randint(1, 2))],
        )
        settings |= self.some(
            0.15,
            namespace=self.choice(["prod", "ml"]),
            namePrefix="a-",
            nameSuffix="-z",
            labels=[{"pairs": self.pairs()}],
            commonLabels=self.pairs(),
            commonAnnotations=self.pairs(),
            patchesStrategicMerge=["patch.yaml"],
            patchesJson6902=[self.json_patch()],
            configMapGenerator=[{"name": folder, "literals": ["a=b"]}],
        )
        settings |= self.some(
            0.03, replacements=[self.replacement()], transformers=[json.dumps(transformer)]
        )
        if "patchesStrategicMerge" in settings:
            self.files[f"{folder}/patch.yaml"] = self.strategic_merge(self.choice(NAMES))
        self.files[f"{folder}/kustomization.yaml"] = settings

    def project(self):
        self.files |= {f"base/{name}.yaml": self.workload(name) for name in NAMES}
        self.kustomization("base", resources=[f"{name}.yaml" for name in NAMES])
        components = self.some(0.4, components=["../part"])
        if components:
            self.kustomization("part", kind="Component")
        self.kustomization("top", resources=["../base"], **components)
        return {path: json.dumps(value, indent=1) for path, value in self.files.items()}


def containers_in(value):
    """Yield the image and the GPUs of each container that has an image."""
    for each in value.values() if isinstance(value, dict) else ():
        yield from containers_in(each)
    for each in (isinstance(value, dict) and value.get("containers")) or ():
        if each.get("image"):
            limits = (each.get("resources") or {}).get("limits") or {}
            yield each["image"], int(limits.get(GPU) or 0)


def compare(project, kustomize, seed):
    """Return how many containers Kustomize prints, and how many of those labelcheck answers for."""
    files = Generator(seed).project()
    project.write({f"{seed}/{path}": text for path, text in files.items()})
    root = project.root / str(seed)
    built = subprocess.run([kustomize, "build", root / "top"], capture_output=True, text=True)
    found = Project.load(root).workloads.items
    if built.returncode:
        return 0, 0
    printed = YAML(typ="safe").load_all(built.stdout)
    theirs = [c for each in printed if each["kind"] != "ConfigMap" for c in containers_in(each)]
    ours = [(each.image.text, each.gpus) for each in found if not each.unsettled]
    if len(ours) == len(found):
        assert sorted(ours) == sorted(theirs), f"seed {seed}"
    else:
        assert all(ours.count(each) <= theirs.count(each) for each in ours), f"seed {seed}"
    return len(theirs), len(ours)


@pytest.mark.parametrize("first_seed", [0, 70])
def test_containers_agree_with_kustomize(project, tool, first_seed):
    kustomize = tool("kustomize")
    counts = [compare(project, kustomize, seed) for seed in range(first_seed, first_seed + 70)]
    printed, answered = map(sum, zip(*counts, strict=True))
    assert printed > 100
    assert answered > 0.5 * printed
