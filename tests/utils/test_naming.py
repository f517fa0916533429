from microgrift.utils import NameGenerator


def test_reserve_name_adds_an_unused_suffix():
    generator = NameGenerator(["x", "x_2"])
    actual = [generator.reserve_name(name) for name in ("x", "x", "y")]
    assert actual == ["x_3", "x_4", "y"]


def test_generate_numbered_name_skips_reserved_names():
    generator = NameGenerator(["v2"])
    assert [generator.generate_numbered_name("v") for _ in range(3)] == ["v1", "v3", "v4"]
