import json

import jsonschema
import pytest

from cholec.errors import InputError
from cholec.learning import Epoch
from search.plan import Search
from search.planning.levels import phase_domain
from search.planning.new_search import new_search, untrained_sources
from search.space import distributions
from search.space.definition import Pruning, Space, backbone_from, phase_models_from
from search.space.reading import read_space
from search.space.schema import schema_text
from search.space.shipped import shipped_spaces
from search.study.pruning import Rungs
from search.study.storage import open_storage
from search.study.trials import Study
from search.trial.records import Outcome, Record
from search.workspace.folder import Workspace
from tests.spaces import TOOLS


def parse(tmp_path, text, *overrides):
    (file := tmp_path / "space.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return Space.parse(read_space(file, overrides))


@pytest.mark.parametrize("name", shipped_spaces())
def test_shipped_spaces_are_sound_and_fit_the_schema(name):
    assert Space.parse(read_space(name)).top.description
    jsonschema.validate(read_space(name), json.loads(schema_text()))


@pytest.mark.parametrize("wrong", [{"phase_model": {"epocs": 3}}, {"backbone": {"task": {"choice": ["phases"]}}}])
def test_the_schema_catches_mistakes(wrong):
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(wrong, json.loads(schema_text()))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_space_as_people_save_it(tmp_path, encoding):
    space = parse(
        tmp_path,
        "# essai é\r\nphase_model:\r\n  lr: 1e-4\r\n  architecture: {lstm: {hidden: 9}}\r\ncascade:\r\n".encode(
            encoding
        ),
    )
    baseline = phase_models_from(distributions.at(space.phase_tree, {}))[0].baseline
    assert (baseline.training.lr, baseline.name, baseline.architecture.hidden) == (0.0001, "lstm", 9)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("phase_modle: {}", "Did you mean 'phase_model'"),
        ("phase_model: {epocs: 3}", "phase_model: unknown key 'epocs'. Did you mean 'epochs'"),
        ("phase_model: {trails: 3}", "Did you mean 'trials'"),
        ("phase_model: {architecture: {choice: {tecno: {}, lstm: {hiden: 3}}}}", "Did you mean 'hidden'"),
        ("phase_model: {architecture: {choice: [tecno, lsmt]}}", "Did you mean 'lstm'"),
        ("phase_model: {optimizer: {choice: [adam, sdg]}}", "phase_model.optimizer.*Did you mean 'sgd'"),
        ("phase_model: {layers: {int: [1, 99]}}", "phase_model.layers.*less than or equal to 14"),
        ("phase_model: {layers: {uniform: [1.5, 3]}}", "phase_model.layers"),
        ("phase_model: {layers: {uniform: [1, 3]}}", "phase_model.layers"),
        ("phase_model: {lr: {log: [0, 1]}}", "phase_model.lr.*low > 0"),
        ("phase_model: {lr: {lgo: [1, 2]}}", "phase_model.lr: unknown key 'lgo'"),
        ("phase_model: {lr: {sweep: [1]}}", "only cascade"),
        ("phase_model: {lr: .nan}", "phase_model.lr"),
        ("phase_model: {transition: {context: clips}}", "phase_model.transition.context.*Did you mean 'clip'"),
        ("phase_model: {reference: [{lr: -1}]}", "phase_model.lr"),
        ("phase_model: {pruning: {grase: 1}}", "Did you mean 'grace'"),
        ("backbone: {model: tool_signals, task: phase}", "must be frozen"),
        ("backbone: {from: other, lr: 1}", "stand alone"),
        ("cascade: {threshold: {sweep: [0.5, 1.5]}}", "cascade.threshold"),
        ("cascade: {threshold: {sweep: {from: 0, to: 1, step: 1e-12}}}", "limit"),
        ("a: &a [*a]", "limit"),
        (
            "a: &a [1,1,1,1,1,1,1,1,1]\n"
            + "".join(f"{b}: &{b} [{f'*{a},' * 9}]\n" for a, b in zip("abcdefgh", "bcdefghi", strict=True)),
            "limit",
        ),
        ("phase_model:\n  lr: 1\n  lr: 2", "line 3"),
        ("- 1", "mapping"),
    ],
)
def test_mistakes_are_refused_with_their_key(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        parse(tmp_path, text)


def test_nested_choices_give_each_option_its_own_parameters(tmp_path):
    options = "{tecno: {layers: {int: [1, 3]}}, gru: {epochs: {choice: [5, 6]}}}"
    text = f"phase_model: {{epochs: 3, architecture: {{choice: {options}}}}}"
    tree = parse(tmp_path, text).phase_tree
    drawn = [distributions.at(tree, point)["phase_model"] for point in distributions.grid(tree)]
    expected = [{"epochs": 3, "architecture": "tecno", "layers": n} for n in (1, 2, 3)]
    assert drawn == expected + [{"epochs": n, "architecture": "gru"} for n in (5, 6)]


def test_set_reaches_reference_trials_and_named_options():
    space = Space.parse(
        read_space("tool-features-rnn", ["phase_model.lr=0.5", "backbone.epochs=1", "phase_model.transition.epochs=2"])
    )
    for drawn in [*space.phase_references, *distributions.extremes(space.phase_tree)]:
        models = phase_models_from(drawn)[0]
        assert (models.baseline.training.lr, models.transition.training.epochs, models.context) == (0.5, 2, "clip")
    assert {backbone.epochs for backbone in space.backbone_extremes()} == {1}


def drawn_models(name, *overrides):
    space = Space.parse(read_space(name, overrides))
    return [
        phase_models_from(drawn)[0] for drawn in [*space.phase_references, *distributions.extremes(space.phase_tree)]
    ]


@pytest.mark.parametrize("key", ["hidden", "architecture.lstm.hidden", "architecture.choice.lstm.hidden"])
def test_set_changes_one_architectures_setting_and_keeps_the_rest(key):
    networks = [models.baseline for models in drawn_models("six-videos", f"phase_model.{key}=128")]
    assert {network.name for network in networks} == {"tecno", "lstm"}
    own = {(n.architecture.hidden, n.architecture.sequence_length) for n in networks if n.name == "lstm"}
    assert own == {(128, 25), (128, 50)}


def test_set_keeps_a_picked_options_settings_and_nested_ones_and_takes_distributions():
    backbones = Space.parse(read_space("full-4xt4", ["backbone.optimizer=sgd"])).backbone_extremes()
    assert {backbone.optimizer for backbone in backbones} == {"sgd"}
    assert min(backbone.lr for backbone in backbones) == 1e-3
    reference, *others = drawn_models(
        "cascade-paper", "phase_model.transition.epochs=2", "phase_model.lr={choice: [0.5]}"
    )
    assert (reference.transition.training.epochs, reference.context, reference.baseline.training.lr) == (
        2,
        "clip",
        1e-3,
    )
    assert {models.baseline.training.lr for models in others} == {0.5}
    with pytest.raises(InputError, match="no part 'gru'"):
        read_space("tool-signals", ["phase_model.architecture.gru.hidden=1"])


def test_the_cascade_papers_reference_is_its_published_recipe():
    space = Space.parse(read_space("cascade-paper"))
    backbone, models = backbone_from(space.backbone_references[0]), phase_models_from(space.phase_references[0])[0]
    assert (backbone.model, backbone.optimizer, backbone.lr, backbone.batch_size) == (
        "resnet50.tv_in1k",
        "sgd",
        5e-3,
        100,
    )
    assert (models.context, models.baseline.training.lr) == ("clip", 1e-3)
    assert sum(p.numel() for p in models.baseline.build(2048, 7).parameters()) == 132_846 + 29_568


def study_of(workspace, sampler):
    space = TOOLS | {
        "sampler": sampler,
        "phase_model": {
            "lr": {"choice": [0.1, 0.2, 0.3]} if sampler == "grid" else {"log": [1e-4, 1]},
            "layers": {"int": [1, 4]},
        },
    }
    home = Workspace.open(workspace)
    if not home.searches():
        new = new_search(home, "s", space, "data", 0, None)
        Search(
            home, new.plan.model_copy(update={"backbones": tuple(untrained_sources(new, Space.parse(space)))})
        ).save()
    opened = Search.open(home, "s")
    return Study(opened, open_storage(opened), phase_domain(opened, Space.parse(space), 99)[0])


@pytest.mark.parametrize("sampler", ["tpe", "random", "qmc", "gp", "grid"])
def test_a_sampler_repeats_no_point_across_resumes_and_an_unfinished_trial_keeps_its_own(prepared, _searched, sampler):
    from search.study.storage import ranked, read_records

    result = ranked(read_records(Search.open(Workspace(_searched), "first"), "phase_model"))[0].outcome.result
    points = []
    for _ in range(3):
        abandoned, study = study_of(prepared, sampler).ask(), study_of(prepared, sampler)
        for _ in range(4):
            points.append((record := study.ask()).params)
            study.tell(record.model_copy(update={"state": "complete", "outcome": Outcome(result=result)}))
        assert points[abandoned.number] == abandoned.params
    assert len({json.dumps(point) for point in points}) == 12


def test_asha_judges_at_rungs_among_like_trials(prepared):
    template = study_of(prepared, "random").ask()
    other = template.recipe.model_copy(
        update={"models": phase_models_from({"phase_model": {"architecture": "gru"}, "cascade": {}})[0]}
    )
    rungs, numbers = Rungs(Pruning(grace=2, reduction=2)), iter(range(99))

    def goes_on(*scores, **change):
        curve = [Epoch(number=n, loss=0, score=score) for n, score in enumerate(scores, start=1)]
        return rungs.goes_on(Record(**dict(template) | {"number": next(numbers), "curve": curve} | change))

    assert [goes_on(0, 0.8), goes_on(0, 0.7)] == [True, True]  # too few to judge by
    assert goes_on(0.1)  # in its grace period
    assert goes_on(0.1, 0.2, recipe=other)
    assert not goes_on(0.1, 0.2)
    assert goes_on(0.1, 0.1, reference=True)
    assert goes_on(0.9, 0.1)  # by its best epoch so far
