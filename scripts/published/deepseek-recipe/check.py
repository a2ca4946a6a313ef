"""Holds the wheel's size against the published one's, and builds the sdist that was written with it."""

import tarfile

PUBLISHED_BYTES = 12_846_711  # deepseek_recipe-0.2.0-cp310-abi3-manylinux_2_28_x86_64.whl
MOST_GROWTH = 1.03


def check(*, wheels, project, work, inputs, truewheel):
    (wheel,), (sdist,) = wheels, work.glob("dist/*.tar.gz")
    ratio = wheel.stat().st_size / PUBLISHED_BYTES
    print(f"{ratio:.3f} times the size of the published wheel")
    with tarfile.open(sdist) as archive:
        archive.extractall(work / "from-sdist")
    (unpacked,) = (work / "from-sdist").iterdir()
    truewheel("build", unpacked, "-o", work / "dist-of-sdist")
    assert [rebuilt.name for rebuilt in work.glob("dist-of-sdist/*.whl")] == [wheel.name]
    assert ratio <= MOST_GROWTH
