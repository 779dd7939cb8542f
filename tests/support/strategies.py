"""Hypothesis strategies and input generators for the property tests."""

from hypothesis import strategies as st

any_text = st.text(st.characters(exclude_categories=()))
any_json = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**53), 2**53) | any_text,
    lambda inner: st.lists(inner) | st.dictionaries(any_text, inner),
    max_leaves=10,
)
EDGE_CASE_VALUES = [
    None,
    True,
    -1,
    2**70,
    0.5,
    "",
    "x\0\ud83d",
    [],
    [None],
    ["x"],
    [[]],
    {},
    {"x": 1},
]


def corrupt_each_value(value):
    """Yields each copy of the JSON `value` with one value replaced by an edge case or removed."""
    yield from EDGE_CASE_VALUES
    if isinstance(value, dict):
        for key, child in value.items():
            yield {name: item for name, item in value.items() if name != key}
            yield from ({**value, key: corrupted} for corrupted in corrupt_each_value(child))
    elif isinstance(value, list):
        for index, child in enumerate(value):
            yield from (
                [*value[:index], corrupted, *value[index + 1 :]]
                for corrupted in corrupt_each_value(child)
            )
