"""The available memory respects the limits of cgroups v1 and v2."""

import pytest

from fdaknn._utils.memory import get_available_memory

CGROUP_V2_FILES = {
    "memory.max": 9000,
    "memory.current": 5000,
    "memory.stat": "anon 7\ninactive_file 300",
}
CGROUP_V1_FILES = {
    "memory.limit_in_bytes": 9000,
    "memory.usage_in_bytes": 5000,
    "memory.stat": "inactive_file 1\ntotal_inactive_file 300",
}


@pytest.mark.parametrize(
    ("membership", "files_by_cgroup"),
    [
        ("0::/", {"": CGROUP_V2_FILES}),
        (
            "0::/job/step",
            {"job": CGROUP_V2_FILES, "job/step": CGROUP_V2_FILES | {"memory.max": "max"}},
        ),
        (
            "0::/job/step",
            {"job": CGROUP_V2_FILES | {"memory.max": 10**6}, "job/step": CGROUP_V2_FILES},
        ),
        ("5:cpu,cpuacct:/a\n4:memory:/unmounted/b\n0::/", {"memory": CGROUP_V1_FILES}),
        (
            "4:memory:/job",
            {
                "memory": CGROUP_V1_FILES | {"memory.limit_in_bytes": 2**63},
                "memory/job": CGROUP_V1_FILES,
            },
        ),
    ],
)
def test_available_memory_respects_lowest_cgroup_limit(tmp_path, membership, files_by_cgroup):
    assert get_available_memory(tmp_path) > 10**6
    (tmp_path / "proc/self").mkdir(parents=True)
    (tmp_path / "proc/self/cgroup").write_text(membership + "\n")
    for cgroup, files in files_by_cgroup.items():
        (cgroup_directory := tmp_path / "sys/fs/cgroup" / cgroup).mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            (cgroup_directory / name).write_text(f"{content}\n")
    assert get_available_memory(tmp_path) == 4300
