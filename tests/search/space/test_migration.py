from search.space.definition import Space
from search.space.migration import space_from_format_1


def test_a_stored_space_loses_loss_stride_wherever_it_is_ours():
    def space(stride, nested):
        architectures = {"tecno": stride, "trans_svnet": {"heads": 2} | nested, "mine:Model": {"loss_stride": 3}}
        return {"phase_model": {"architecture": {"choice": architectures}, "reference": [{"lr": 1} | stride | nested]}}

    stored = space({"loss_stride": {"choice": [1, 8]}}, {"tecno": {"loss_stride": 1}})
    assert space_from_format_1(stored) == space({}, {"tecno": {}})


def test_a_stored_transition_that_was_ignored_is_dropped():
    stored = {"phase_model": {"epochs": 2, "transition": False}}
    assert Space.parse(space_from_format_1(stored)).written == {"phase_model": {"epochs": 2}}
