import html
import pickle

import matplotlib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib import pyplot
from matplotlib.text import Text

import isingwatch as iw

matplotlib.use("agg")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def texts(figure):
    figure.canvas.draw()
    return [text.get_text() for text in figure.findobj(Text)]


def test_alarms_are_a_list_and_a_plain_run_records_nothing(two_changes):
    alarms = iw.watch(two_changes, arl=1e6)
    assert alarms == iw.Monitor(arl=1e6).update(two_changes) and len(alarms) == 2
    assert alarms.monitor.record is None


@pytest.mark.parametrize("form", ["array", "pandas", "polars", "file"])
def test_a_later_report_shows_what_one_asked_for_at_once_does(two_changes, tmp_path, page_data, form):
    frame = pd.DataFrame(two_changes).add_prefix("s")
    frame.to_csv(tmp_path / "table.csv", index=False)
    forms = {
        "array": two_changes,
        "pandas": frame,
        "polars": pl.from_pandas(frame),
        "file": tmp_path / "table.csv",
    }
    at_once = iw.watch(forms[form], arl=1e6, report=tmp_path / "at_once.html")
    later = iw.watch(forms[form], arl=1e6)
    later.report(tmp_path / "later.html")
    assert later == at_once
    assert (
        page_data(tmp_path / "later.html")["entries"] == page_data(tmp_path / "at_once.html")["entries"] != []
    )


def test_a_table_changed_since_is_refused_even_if_its_alarms_are_the_same(two_changes, tmp_path):
    rows = two_changes.copy()
    alarms = iw.watch(rows, arl=1e6)
    rows[-1, 0] *= -1
    assert iw.watch(rows, arl=1e6) == alarms
    with pytest.raises(iw.InputError, match="has changed since"):
        alarms.report(tmp_path / "page.html")
    assert not (tmp_path / "page.html").exists()


def test_a_file_that_has_gone_is_refused(two_changes, tmp_path):
    np.save(tmp_path / "table.npy", two_changes)
    alarms = iw.watch(tmp_path / "table.npy")
    (tmp_path / "table.npy").unlink()
    with pytest.raises(iw.InputError, match=r"has changed since.*no such file"):
        alarms.plot()


def test_a_stream_must_be_recorded(two_changes):
    with pytest.raises(iw.InputError, match="record=True"):
        iw.watch(iter(np.split(two_changes, 3))).plot()
    assert "2 alarms" in texts(iw.watch(iter(np.split(two_changes, 3)), arl=1e6, record=True).plot())


def test_a_pickle_takes_the_record_but_not_the_table(two_changes):
    for record in False, True:
        alarms = iw.watch(two_changes, arl=1e6, record=record)
        copy = pickle.loads(pickle.dumps(alarms))
        assert isinstance(copy, iw.Alarms) and copy == alarms
        assert "2 alarms" in texts(alarms.plot())
        if record:
            assert "2 alarms" in texts(copy.plot())
        else:
            with pytest.raises(iw.InputError, match="record=True"):
                copy.plot()


def test_a_bad_destination_is_refused_before_any_row_is_read(two_changes, tmp_path):
    batches = iter([two_changes])
    with pytest.raises(iw.InputError, match="folder that exists"):
        iw.watch(batches, report=tmp_path / "absent" / "page.html")
    assert next(batches) is two_changes
    np.save(tmp_path / "table.npy", two_changes)
    with pytest.raises(iw.InputError, match="overwrite"):
        iw.watch(tmp_path / "table.npy", report=tmp_path / "table.npy")
    with pytest.raises(iw.InputError, match="overwrite"):
        iw.watch(tmp_path / "table.npy").report(tmp_path / "table.npy")


def test_the_frame_has_a_row_for_each_alarm(two_changes):
    alarms = iw.watch(pd.DataFrame(two_changes, pd.date_range("2020-01-01", periods=3000)), arl=1e6)
    frame = alarms.to_frame()
    assert frame[["nodes", "kind"]].to_numpy().tolist() == [[(2, 12), "added"], [(6, 7), "removed"]]
    assert frame[["row", "time"]].to_numpy().tolist() == [[alarm.row, alarm.time] for alarm in alarms]
    empty = iw.watch(two_changes[:900], arl=1e6).to_frame()
    assert empty.empty and list(empty) == list(frame) and empty["row"].dtype == frame["row"].dtype


def test_the_plot_shows_the_alarm_that_is_chosen(two_changes):
    alarms = iw.watch(two_changes, arl=1e6)
    assert any("node 6 and node 7 vanished" in text for text in texts(alarms.plot()))
    assert any("node 2 and node 12 appeared" in text for text in texts(alarms.plot(0)))
    [axes] = alarms.plot(None).axes
    flags = next(line for line in axes.lines if line.get_label() == "alarm")
    assert list(flags.get_xdata()) == [alarm.row for alarm in alarms]
    assert "No alarm" in texts(iw.watch(two_changes[:900], arl=1e6).plot())


@pytest.mark.filterwarnings("ignore:Glyph")
def test_names_stay_text_in_notebooks_and_figures(awkward_table):
    names = list(awkward_table)
    alarms = iw.watch(awkward_table, arl=1e6)
    shown = alarms._repr_html_()
    assert "<script" not in shown and "<img" not in shown
    assert all(name in html.unescape(shown) for name in names[:4])
    # Drawing would raise if the name with dollar signs were taken for mathematics.
    assert {names[1], names[3]} <= set(texts(alarms.plot()))
    assert {names[1], names[3]} <= set(texts(iw.Ising(names, {(names[1], names[3]): 1}).plot()))


@pytest.mark.parametrize(
    "model",
    [
        iw.Ising(2),
        iw.Ising(5, {(0, 1): 0.5, (1, 2): -1.0, (0, 2): None, (3, 4): (0.2, 0.9)}),
        iw.Ising(400, {(node, node // 2): 0.5 for node in range(1, 400)}),
    ],
    ids=repr,
)
def test_a_model_is_drawn_with_every_edge_and_no_node_on_another(model):
    figure = model.plot()
    figure.canvas.draw()
    [axes] = figure.axes
    *edges, nodes, _ = axes.collections
    assert sum(len(lines.get_segments()) for lines in edges) == len(model.edges)
    assert len(np.unique(nodes.get_offsets().round(3), axis=0)) == len(model.nodes)


def test_a_plan_is_drawn_with_its_nodes_and_delays(chains):
    plan = iw.plan(chains(10), look_for="removed")
    network, delays = plan.plot().axes
    assert [bar.get_width() for bar in delays.patches] == [option.delay for option in plan.options]
    fixed = next(option for option in plan.options if option.observation == "fixed")
    assert len(network.collections[-1].get_offsets()) == len(fixed.nodes)
