import pytest

from models.core.errors import UntrainableError
from models.learning.methods import METHODS
from models.learning.settings import RequestedSettings, TrainingSettings


class SettingsWithPool(TrainingSettings):
    @property
    def has_pool(self):
        return True


def test_registry_lists_only_existing_settings():
    assert {name for method in METHODS.values() for name in method.settings} <= set(TrainingSettings.model_fields)


@pytest.mark.parametrize(
    ("settings", "expected_message"),
    [
        ({"method": "dgcn", "target": "pairs"}, "Methods that do: auto, ugcn, ugat, hne"),
        ({"method": "hne", "target": "future"}, r"Methods that do: auto\."),
        ({"horizon": 3}, 'Set target "future"'),
        ({"cut_off": 3, "test_share": 0.1}, "Set only one"),
        ({"target": "future", "test_share": 0.1}, "set `cut_off`"),
        ({"split_seed": 0, "evaluate": False}, "`split_seed` applies only to the evaluation"),
    ],
)
def test_settings_reject_unsupported_combinations(settings, expected_message):
    with pytest.raises(UntrainableError, match=expected_message):
        TrainingSettings(**settings)


@pytest.mark.parametrize(
    "settings",
    [
        {"recipe": "paper"},
        {"pooling": "mean"},
        {"method": "ugcn", "heads": 2},
        {"method": "dgat", "suggest_only": True},
        {"method": "hne", "epochs": 3},
        {"method": "hne", "recipe": "paper"},
        {"target": "future", "hidden_size": 8},
    ],
)
def test_unused_setting_is_rejected_in_request_but_loads_from_storage(settings):
    name = list(settings)[-1]
    with pytest.raises(UntrainableError, match=f"`{name}` has no effect") as error:
        RequestedSettings(**settings)
    assert error.value.code == "unused_setting"
    assert getattr(TrainingSettings(**settings), name) == settings[name]


@pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)
def test_resolved_settings_are_a_valid_request(method):
    for target in method.targets:
        resolved = TrainingSettings(method=method.name, target=target, seed=7).resolve_defaults()
        assert RequestedSettings(**resolved.model_dump()).resolve_defaults().model_dump() == resolved.model_dump()
        assert resolved.split_seed == 7


def test_resolve_defaults_keeps_explicit_values():
    resolved = TrainingSettings(method="ugcn", recipe="paper", dropout=0, evaluate=False).resolve_defaults()
    assert (resolved.hidden_size, resolved.dropout, resolved.heads, resolved.split_seed) == (512, 0, None, None)


def test_hne_defaults_to_pairs_and_rejects_pool():
    assert TrainingSettings(method="hne").target == "pairs"
    assert SettingsWithPool(method="hne", target="pairs").target == "pairs"
    with pytest.raises(UntrainableError, match="pairs only"):
        SettingsWithPool(method="hne")
