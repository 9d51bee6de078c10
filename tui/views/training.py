"""One training across its launches: one curve, each launch's end, and where the time went."""

from collections.abc import Iterator
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content

from runwatch.model.snapshot import Run, Snapshot
from runwatch.model.training import Training
from runwatch.outputs.reports import training as words
from runwatch.outputs.reports.blocks import aligned
from runwatch.tui.charts.data import ChartData
from runwatch.tui.charts.plot import Plot
from runwatch.tui.metrics import ordered_metrics
from runwatch.tui.views.base import BACK, View, narrowed
from runwatch.tui.views.charts import metric_search
from runwatch.tui.widgets import finding_text
from runwatch.tui.widgets.footer import Footer
from runwatch.tui.widgets.panes import ScrollPane, TextPane
from runwatch.tui.widgets.styles import lines, muted, severity_text
from runwatch.tui.widgets.title_bar import TitleBar

_RIGHT_ALIGNED = ("#", "Lost", "Step time")


class TrainingView(View):
    DEFAULT_CSS = """
    TrainingView {
        #summary { padding: 0 1; }
        Plot { height: 1fr; text-wrap: nowrap; text-overflow: ellipsis; }
        ScrollPane { height: auto; max-height: 42%; }
        #launches { text-wrap: nowrap; text-overflow: ellipsis; }
        &.-tiny #summary { max-height: 1; }
    }
    """
    AUTO_FOCUS = "Plot"
    BINDINGS: ClassVar[list[BindingType]] = [
        BACK,
        Binding("tab", "app.focus_next", "launches", tooltip="Move to the launches, or back"),
    ]

    _metric: str | None = None
    _joined: tuple[Training, Run] | None = None

    @property
    def training(self) -> Training | None:
        return self.snapshot.training_of(self.run_id) if self.snapshot else None

    def compose(self) -> ComposeResult:
        yield TitleBar()
        yield TextPane("summary")
        yield Plot()
        with ScrollPane(classes="box") as pane:
            pane.border_title = "launches"
            yield TextPane("launches")
            yield TextPane("notes")
        yield Footer()

    def draw(self, snapshot: Snapshot) -> None:
        training, run = self.training, self._whole_run()
        self.query_one(TitleBar).show(snapshot, self.run, "training")
        self.query_one("#summary", TextPane).show(_summary(training))
        self.query_one(ScrollPane).display = training is not None
        if training:
            self.query_one("#launches", TextPane).show(list(_launches(training, self.run_id)))
            self.query_one("#notes", TextPane).show(list(_notes(training)))
        known = ordered_metrics(run) if run else []
        metrics = [each for each in (self._metric, *known) if each and each in known][:1]
        data = ChartData(run, metrics) if run and metrics else None
        self.query_one(Plot).show(data if data and len(data.table) else None)

    def to_export(self, snapshot: Snapshot) -> Snapshot:
        training = snapshot.training_of(self.run_id)
        return narrowed(snapshot, set(training.runs) if training else {self.run_id})

    def text_to_copy(self) -> str | None:
        if (training := self.training) is None:
            return None
        return lines([*_summary(training), *_launches(training, None), *_notes(training)]).plain

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        return action != "stack" and super().check_action(action, parameters)

    def action_search(self) -> None:
        if (run := self._whole_run()) and run.table.columns and self.is_active:
            self.app.push_screen(metric_search(run, self._choose))

    def _choose(self, metric: str) -> None:
        self._metric = metric
        self.redraw()

    def _whole_run(self) -> Run | None:
        """Joining copies every step, so it is done only when the training has changed."""
        if (training := self.training) is None:
            return self.run
        if self._joined is None or self._joined[0] != training:
            self._joined = training, words.as_one_run(training)
        return self._joined[1]


def _summary(training: Training | None) -> list[Content]:
    if training is None:
        return [muted("This run continues no other run in view, and none continues it.")]
    title = Content.assemble((training.name, "bold"), f"  {words.headline(training)}")
    return [title, muted(words.time_sentence(training))]


def _launches(training: Training, run_id: str | None) -> Iterator[Content]:
    """The newest first, since the pane shows only a few."""
    rows = words.launch_rows(training)
    headings = list(rows[0])
    cells = [[heading.upper() for heading in headings], *([*row.values()] for row in rows)]
    head, *body = aligned(cells, [heading in _RIGHT_ALIGNED for heading in headings])
    yield muted("  ".join(head).rstrip())
    for launch, (*facts, end) in reversed(list(zip(training.launches, body, strict=True))):
        ended = severity_text("critical" if launch.state == "failed" else None, end.rstrip())
        row = Content.assemble("  ".join(facts), "  ", ended)
        yield row.stylize("bold") if launch.run == run_id else row


def _notes(training: Training) -> Iterator[Content]:
    for finding in training.findings:
        yield finding_text.headline(finding)
        yield from finding_text.advice(finding)
    yield from map(Content, words.change_sentences(training))
