"""The networks' training loss over a whole run, as lines to plot."""

from hdpm_core.model.events import LossReport


class LossCurve:
    """Networks that train side by side are summed. Each new start has its own line; steps count on."""

    def __init__(self) -> None:
        self.lines: list[list[tuple[int, float]]] = []
        self._task = ""
        self._latest: dict[str, LossReport] = {}  # by network
        self._start = 0

    def add(self, report: LossReport) -> None:
        last = self._latest.get(report.network)
        if report.task != self._task or (last and report.step < last.step):
            self._task, self._latest, self._start = (
                report.task,
                {},
                self.lines[-1][-1][0] if self.lines else 0,
            )
            self.lines.append([])
        self._latest[report.network] = report
        step, line = self._start + next(iter(self._latest.values())).step, self.lines[-1]
        if line and line[-1][0] == step:
            line.pop()
        line.append((step, sum(sum(each.losses.values()) for each in self._latest.values())))
