import numpy as np
import pytest

from cholec.data.alignment import align
from cholec.data.annotations import count_from_zero, read_phases, read_tools, tool_signals
from cholec.data.forms import PhaseForm, ToolForm
from cholec.data.inputs import open_tools
from cholec.data.procedure import CHOLEC80_PHASES as PHASES
from cholec.data.procedure import CHOLEC80_TOOLS as TOOLS
from cholec.data.tables import grid
from cholec.errors import InputError

SECONDS = [0] * 4 + [1] * 30 + [2] * 5 + [6] * 31
SPACED = ["preparation", "Calot triangle  dissection", "CLIPPING_cutting", *PHASES[3:]]


def rows(separator="\t", header=("Frame", "Phase"), names=PHASES, step=1, newline="\n", first=0):
    lines = [(frame + first, names[SECONDS[frame // 25]]) for frame in range(0, 25 * len(SECONDS), step)]
    return "".join(separator.join(map(str, line)) + newline for line in [header, *lines] if line)


def segments(header, cuts):
    return (
        header
        + "\n"
        + "".join(f"{start},{end},{PHASES[p]}\n" for (start, end), p in zip(cuts, (0, 1, 2, 6), strict=True))
    )


def phases_in(file, phases=PHASES):
    (track,) = read_phases(file, phases, PhaseForm())
    return track


def read(tmp_path, content, first_id=None):
    (file := tmp_path / "video01-phase.txt").write_bytes(content if isinstance(content, bytes) else content.encode())
    (track,) = count_from_zero([phases_in(file).merged()], len(PHASES), first_id, "first_id: ")
    return align(track, None, None, 25).labels(1)[0].tolist()


FORMS = {
    "clean": rows(),
    "comma": rows(","),
    "semicolon": rows(";"),
    "comma and space": rows(", "),
    "spaces": rows("   "),
    "crlf": rows(newline="\r\n"),
    "cr": rows(newline="\r"),
    "bom": rows().encode("utf-8-sig"),
    "utf-16": rows().encode("utf-16"),
    "windows title": ("Opération 1\n" + rows()).encode("cp1252"),
    "numpy's header": "# " + rows(" "),
    "no header": rows(header=None),
    "title": "Video 1, labelled 2024\n\n" + rows(","),
    "title that starts with a number": "2024 export\n" + rows(),
    "title without header": "My labels\n" + rows(header=None),
    "empty rows": "\n;\n" + rows(";", newline="\n;\n\n"),
    "trailing separators": rows(",", newline=",,\n"),
    "quoted": "".join(f'"{line}"\n' for line in rows('","').splitlines()),
    "case and spacing": rows(header=(" FRAME ", "phase"), names=SPACED),
    "spaces within names too": rows(" ", names=SPACED),
    "ids": rows(names=range(7)),
    "ids from 1": rows(names=range(1, 8)),
    "frames from 1": rows(first=1),
    "every 25th frame": rows(step=25),
    "reversed": "\n".join(rows(header=None).splitlines()[::-1]),
    "swapped columns": "".join("\t".join(line.split("\t")[::-1]) + "\n" for line in rows().splitlines()),
    "index column": ",Frame,Phase\n"
    + "".join(f"{i},{line}\n" for i, line in enumerate(rows(",", None, step=25).split())),
    "ids beside names": "frame,phase_id,phase_name\n" + rows(",", None, [f"3,{name}" for name in PHASES]),
    "a step column": "Frame,Step,Phase\n" + rows(",", None, [f"3,{phase}" for phase in range(7)]),
    "seconds": "Time (s),Phase\n" + "".join(f"{t},{PHASES[phase]}\n" for t, phase in enumerate(SECONDS)),
    "segments": segments("Start,End,Phase", [(0, 4), (4, 34), (34, 39), (39, 70)]).replace(
        "Start,End", "Start (s),End (s)"
    ),
    "inclusive frames": segments("Start frame,End frame,Phase", [(0, 99), (100, 849), (850, 974), (975, 1749)]),
    "clock": segments("", [("0:00", "0:04"), ("0:04", "0:34"), ("0:34", "0:39"), ("0:39", "00:01:10.0")]),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_file_as_people_save_it_reads_like_the_clean_one(tmp_path, form):
    assert read(tmp_path, FORMS[form]) == SECONDS


def test_gaps_and_blank_cells_are_unlabelled(tmp_path):
    expected = [-1 if phase == 2 else phase for phase in SECONDS]
    assert read(tmp_path, rows(names=[*PHASES[:2], "", *PHASES[3:]])) == expected
    assert read(tmp_path, "\n".join(line for line in rows().splitlines() if "Clipping" not in line)) == expected
    assert (
        read(tmp_path, "\n".join(line for line in FORMS["segments"].splitlines() if "Clipping" not in line)) == expected
    )


def test_ids_that_could_count_from_either_name_the_setting(tmp_path):
    middle = rows(names=[1, 1, 2, 0, 0, 0, 3])
    with pytest.raises(InputError, match="first_id"):
        read(tmp_path, middle)
    assert read(tmp_path, middle, first_id=1)[0] == 0
    assert read(tmp_path, middle, first_id=0)[0] == 1


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no rows"),
        ("Frame\tPhase\n", "no rows"),
        (bytes(range(256)) * 9, "video01-phase.txt"),
        (
            "Frame\tPhase\n0\tPreparation\n\n1\tPreperation\n",
            "line 4: unknown phase 'Preperation'. Did you mean 'Preparation'",
        ),
        ("Frame\tPhase\n0\tPreparation\nx\tPreparation\n", "line 3: 'x' is not a plain number"),
        ("Frame\tPhase\n#REF!\tPreparation\n1\tPreparation\n", "line 2: '#REF!'"),
        ("Frame\tPhase\n0\tPreparation\n1e99\tPreparation\n", "line 3"),
        ("Frame\tPhase\n0\tPreparation\n0\tClippingCutting\n", "line 3: .*contradicts line 2"),
        ("Frame\tPhase\n0\tPreparation\n1\t1\n", "mixes"),
        ("Frame\tPhase\n0\t0\n1\t7\n", "outside"),
        ("Frame\tPhase\n0\tPreparation\n99000000\tPreparation\n", "limit"),
        (
            "Frame\tPhase\n0\tPreparation\n100\tCalotTriangleDissection\n900\tClippingCutting\n",
            "only where phases start",
        ),
        ("Frame,Phase\n0,Preparation\n99,ClippingCutting\n900,Preparation\n950,Preparation", "where phases start"),
        ("Start time,End time,Phase\n0,9,Preparation\n5,20,ClippingCutting\n", "line 2: .*overlaps"),
        ('Frame,Phase\n0,"Preparation\n1,Preparation\n', "quote"),
    ],
)
def test_faults_are_named(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with (file := tmp_path / "huge.txt").open("wb") as sparse:
        sparse.truncate(grid.MAX_BYTES + 1)
    with pytest.raises(InputError, match="limit"):
        phases_in(file)


def test_a_row_for_each_second_is_not_taken_for_frames(tmp_path):
    (file := tmp_path / "a.txt").write_text("".join(f"{second}\tPreparation\n" for second in range(2100)))
    with pytest.raises(InputError, match="frames or seconds"):
        align(phases_in(file), None, None, None)


def test_predicting_reads_the_tool_rows_that_training_did_and_asks_about_other_rates(tmp_path):
    present = np.random.default_rng(0).integers(2, size=(300, 1))
    lines = [f"{round(second * 29.97)},{bit}\n" for second, (bit,) in enumerate(present)]
    (file := tmp_path / "a.txt").write_text("".join(lines))
    assert open_tools(file, ["Hook"], 1, None, 29.97).items[:300].tolist() == present.tolist()
    with pytest.raises(InputError, match="--fps"):
        open_tools(file, ["Hook"], 1, None, 25)
    file.write_text("".join(lines[:20] + lines[200:]))
    with pytest.raises(InputError, match="missing after 20 s"):
        open_tools(file, ["Hook"], 1, None, 29.97)


@pytest.mark.parametrize("first_header", ["frame", "Index", ""])
def test_tools_match_by_name_and_the_last_sample_is_masked(tmp_path, first_header):
    present = np.random.default_rng(0).integers(2, size=(len(SECONDS) - 1, 7))
    lines = [[first_header, *map(str.upper, TOOLS[::-1])], *([25 * t, *row[::-1]] for t, row in enumerate(present))]
    (tools := tmp_path / "tools.csv").write_text("\n".join(";".join(map(str, line)) for line in lines))
    (phases := tmp_path / "phases.txt").write_text("\n".join(rows().splitlines()[:-24]))
    labels = align(phases_in(phases), *read_tools(tools, TOOLS, ToolForm()), None, None).labels(1)[1]
    assert labels.tolist() == [*present.tolist(), [-1] * 7]
    assert tool_signals(labels).tolist() == [*present.tolist(), present[-1].tolist()]
    with pytest.raises(InputError, match="no column for the tool 'Stapler'"):
        read_tools(tools, ["Hook", "Stapler"], ToolForm())
