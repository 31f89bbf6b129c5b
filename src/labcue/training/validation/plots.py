"""The report's charts, as SVG, from the figures alone."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullFormatter

from labcue.json_object import Json
from labcue.training.validation.words import percent

INK, BLUE, GREY = "#1c2733", "#1f5fa8", "#7b8794"
STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "labcue",
    "font.size": 12,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e6eaee",
    "legend.frameon": False,
    "lines.linewidth": 2.4,
    "text.color": INK,
}
BANDS = ("#9db8d9", "#5b8fc9", "#1f5fa8", "#d9822b", "#a82a2a")


class Plots(dict[str, str]):
    @contextmanager
    def axes(self, name: str, x: str, y: str, shares: str = "xy") -> Iterator[Axes]:
        with rc_context(STYLE):  # type: ignore[arg-type]
            figure = Figure((5.6, 4.1), layout="constrained")
            axes = figure.add_subplot(xlabel=x, ylabel=y)
            yield axes
            for axis in shares:
                getattr(axes, f"{axis}axis").set_major_formatter(FuncFormatter(lambda value, _: f"{100 * value:.3g}%"))
            figure.savefig(
                svg := io.StringIO(), format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"])
            )
        drawn = svg.getvalue()
        # Ids must differ between the charts of one page, and the page's font is the reader's.
        mark = re.sub(r"\W+", "-", name)
        drawn = re.sub(r'(id="|url\(#|href="#)', rf"\1{mark}-", drawn[drawn.index("<svg") :])
        self[name] = re.sub(r"font-family: [^;\"]*;? ?", "", drawn)


def plots(m: Json) -> Plots:
    drawn = Plots()
    if curves := m["curves"]:
        _ranking(drawn, curves["ranking"], m["observed"])
        calibration(drawn, curves["calibration"])
        _decision(drawn, curves["decision"], m["observed"])
        if curves["incidence"]:
            incidence(drawn, curves["incidence"])
    periods = [
        group for group in m["subgroups"].get("period", []) if group.get("observed_ci") and group["name"][0].isdigit()
    ]
    if len(periods) > 1:
        _periods(drawn, periods)
    if m["burden"] and not m["burden"]["is_sparse"]:
        with drawn.axes("burden", "Alerts in a day", "Days", "") as axes:
            days = m["burden"]["alerts"]["days_by_count"]
            axes.bar(range(len(days)), days, color=BLUE)
            axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return drawn


def _ranking(drawn: Plots, points: Json, prevalence: float) -> None:
    with drawn.axes("roc", "Flagged without the outcome", "Sensitivity") as axes:
        axes.fill_between(
            points["false_positive_rate"], *np.array(points["sensitivity_ci"]).T, color=BLUE, alpha=0.15, lw=0
        )
        axes.plot([0, *points["false_positive_rate"]], [0, *points["sensitivity"]], color=BLUE, label="model")
        axes.plot([0, 1], [0, 1], "--", color=GREY, lw=1.2, label="chance")
        axes.set(xlim=(0, 1), ylim=(0, 1.01))
        axes.legend(loc="lower right")
    with drawn.axes("pr", "Sensitivity", "Flags that are right (PPV)") as axes:
        axes.fill_between(points["sensitivity"], *np.array(points["ppv_ci"]).T, color=BLUE, alpha=0.15, lw=0)
        axes.plot(points["sensitivity"], points["ppv"], color=BLUE, label="model")
        axes.axhline(prevalence, ls="--", color=GREY, lw=1.2, label="chance")
        axes.set(xlim=(0, 1), ylim=(0, min(1.01, 1.4 * max(points["ppv"]))))
        axes.legend(loc="upper right")


def calibration(drawn: Plots, bands: list[Json], name: str = "calibration") -> None:
    with drawn.axes(name, "Predicted risk", "Observed") as axes:
        expected, observed = (np.array([band[key] for band in bands]) for key in ("expected", "observed"))
        ends = np.array([band["observed_ci"] or [band["observed"]] * 2 for band in bands]).T
        low, high = max(1e-6, min(*expected, *observed) / 2), min(1, 1.3 * max(*expected, *ends[1]))
        axes.plot([low, high], [low, high], "--", color=GREY, lw=1.2, label="perfect")
        axes.errorbar(
            expected, observed, abs(ends - observed), fmt="o-", color=BLUE, elinewidth=1.2, label="bands of risk"
        )
        if high / low > 50:
            axes.set(xscale="log", yscale="log")
            axes.xaxis.set_minor_formatter(NullFormatter())
            axes.yaxis.set_minor_formatter(NullFormatter())
        else:
            low = 0
        axes.set(xlim=(low, high), ylim=(low, high))
        axes.legend(loc="lower right")


def _decision(drawn: Plots, points: Json, prevalence: float) -> None:
    with drawn.axes("decision", "Risk from which one would act", "Net true flags per 100", "x") as axes:
        axes.plot(points["thresholds"], 100 * np.array(points["model"]), color=BLUE, label="by the model")
        axes.plot(
            points["thresholds"], 100 * np.array(points["everyone"]), "--", color=GREY, lw=1.6, label="on everyone"
        )
        axes.axhline(0, color=INK, lw=1.2, label="on nobody")
        axes.set(xlim=(0, points["thresholds"][-1]), ylim=(-25 * prevalence, 110 * prevalence))
        axes.legend(loc="upper right")


def incidence(drawn: Plots, curves: Json) -> None:
    last = curves["hours"][-1]
    unit, hours = ("Hours", 1) if last <= 72 else ("Days", 24) if last < 9000 else ("Years", 8766)
    with drawn.axes("incidence", f"{unit} after the assessment", "Have had the outcome", "y") as axes:
        for band, colour in zip(reversed(curves["bands"]), reversed(BANDS), strict=False):
            label = f"predicted {percent(band['expected'])}"
            axes.plot(np.array(curves["hours"]) / hours, band["incidence"], color=colour, label=label)
        axes.set(xlim=(0, last / hours), ylim=(0, None))
        axes.legend(loc="upper left")


def _periods(drawn: Plots, groups: list[Json]) -> None:
    with drawn.axes("periods", "", "Share with the outcome", "y") as axes:
        names, observed = [group["name"] for group in groups], np.array([group["observed"] for group in groups])
        reach = abs(np.array([group["observed_ci"] for group in groups]).T - observed)
        axes.errorbar(names, observed, reach, fmt="o", color=BLUE, elinewidth=1.2, label="observed")
        axes.plot(names, [group["expected"] for group in groups], "s--", color=BANDS[3], lw=1.6, label="predicted")
        axes.tick_params("x", labelrotation=45)
        axes.set(ylim=(0, 1.25 * axes.get_ylim()[1]))
        axes.legend(loc="upper left", ncols=2)
