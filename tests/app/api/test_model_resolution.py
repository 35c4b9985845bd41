import pytest

from tests.client import FAST_SETTINGS


@pytest.mark.storage
def test_pinned_model_is_used_until_unpinned_or_deleted(api):
    hypergraph_id = api.upload_hypergraph()["id"]
    path = f"/hypergraphs/{hypergraph_id}"
    older, newer = (
        api.wait_for_status(api.start_training(hypergraph_id, **FAST_SETTINGS, seed=seed), "ready")["id"]
        for seed in (1, 2)
    )

    def get_pinned_and_used_ids():
        response = api.request_json(
            "POST", "/score", json={"hypergraph": hypergraph_id, "candidates": [["glc", "atp"]]}
        )
        return api.request_json("GET", path)["default_model"], response["model"]

    assert get_pinned_and_used_ids() == (None, newer)
    assert api.request_json("PATCH", path, json={"default_model": older})["name"]
    api.request_json("PATCH", path, json={"name": "renamed"})
    assert get_pinned_and_used_ids() == (older, older)
    child = api.request_json("POST", f"{path}/children?train=true", 201, json={"hyperedges": ["pyr -> lac"]})
    assert child["model"]["settings"]["seed"] == 1
    assert api.patch(path, json={"default_model": child["model"]["id"]}).json()["code"] == "unusable_model"
    api.request_json("PATCH", path, json={"default_model": None})
    assert get_pinned_and_used_ids() == (None, newer)
    api.request_json("PATCH", path, json={"default_model": older})
    api.request_json("DELETE", f"/models/{older}", 204)
    assert get_pinned_and_used_ids() == (None, newer)
