import pytest

from cholec.errors import InputError
from search.space import distributions
from search.space.definition import phase_models_from
from search.space.reading import read_space


def parse(tmp_path, text, *overrides):
    (file := tmp_path / "space.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_space(file, overrides)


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
        ("phase_model: {transition: false}", "phase_model.transition"),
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
