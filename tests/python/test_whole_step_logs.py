"""What a step only logs costs it no new trace, also when each epoch brings a new log."""

import collections
import csv
import io
import json
import math
import statistics
import warnings

import numpy
import pytest
import torch
from scenes import check, script
from twins import small_batch, traces

import argand.torch


@script(calls=9)
def test_a_new_list_for_each_epoch(s):
    s.epochs = []

    def between(call):
        if call % 3 == 2:
            s.epochs.append(s.log)
            s.log = []

    s.between = between
    return lambda x, y: s.log.append(s.train(s.loss(x, y)).item())


@script(calls=6, traces=3)
def test_two_logs_that_become_one(s):
    s.other = []
    s.between = lambda call: setattr(s, "other", s.log if call == 2 else [])

    def step(x, y):
        for log, value in ((s.log, x), (s.other, y), (s.log, -x)):
            log.append(value.sum().item())

    return step


@pytest.mark.parametrize(("epoch", "most"), [(1, 1), (30, 3)])
def test_a_new_list_as_an_argument(epoch, most):
    def scene(s):
        s.arguments = lambda call: (*small_batch(), s.log)
        s.between = lambda call: (call + 1) % epoch or setattr(s, "log", [])
        return lambda x, y, losses: losses.append(s.train(s.loss(x, y)).item())

    check(scene, calls=60, traces=most)


@script()
def test_the_rows_of_an_array_and_a_line_of_json(s):
    def step(x, y):
        s.log.extend(s.model(x).detach()[:, 0].numpy())
        print(json.dumps({"loss": round(s.train(s.loss(x, y)).item(), 4), "rows": len(x)}))

    return step


def test_rows_of_a_csv_file():
    writer = csv.DictWriter(text := io.StringIO(), ["sum"], lineterminator=";")
    step = argand.torch.compile(lambda x: writer.writerow({"sum": x.sum().item()}), strict=True)
    for value in range(4):
        step(torch.full([2], value))
    assert text.getvalue() == "0;2;4;6;" and traces(step) == 1


def test_a_step_and_its_closure_give_up_with_one_warning():
    weight, count = torch.ones(1, requires_grad=True), [0]
    optimizer = torch.optim.SGD([weight], 0.1)

    @argand.torch.compile
    def step():
        optimizer.step(lambda: sum(weight * i for i in range(count[0])).backward())

    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        for count[0] in range(1, 32):
            step()
    assert [each.category for each in said] == [argand.torch.RecompileWarning]


FIGURES = {
    "mean": lambda log: sum(log) / len(log) if log else 0.0,
    "extremes": lambda log: max(log) - min(log),
    "numpy": lambda log: numpy.mean(log) + numpy.array(log).std() + numpy.quantile(log, 0.25),
    "statistics": lambda log: statistics.mean(log) + statistics.median(list(log)),
    "items": lambda log: log[-1] / log[0],
}


def logging_with(figure, log, is_read_first=False):
    def scene(s):
        s.log = log.copy()

        def step(x, y):
            before = figure(s.log) if is_read_first else None
            s.log.append(s.train(s.loss(x, y)).item())
            return before, figure(s.log)

        return step

    return scene


@pytest.mark.parametrize("log", [[], collections.deque(maxlen=4)], ids=["list", "deque"])
@pytest.mark.parametrize("name", FIGURES)
def test_a_running_figure(name, log):
    check(logging_with(FIGURES[name], log), calls=8)


@pytest.mark.parametrize("log", [[1.0], collections.deque([1.0], 4)], ids=["list", "deque"])
def test_a_figure_that_is_read_before_the_append(log):
    check(logging_with(FIGURES["mean"], log, is_read_first=True), calls=9, traces=2)


def test_a_window_that_is_still_filling():
    def figure(log):
        recent, older = log[-5:], log[-6:-1]
        return sum(recent) / len(recent), math.fsum(older), recent[0]

    check(logging_with(figure, [1.0]), calls=9)


def test_a_window_that_is_taken_apart_or_changed():
    def figure(log):
        recent = log[-3:]
        recent.append(1.0)
        return [2 * x for x in recent], sum(recent)

    check(logging_with(figure, []), calls=8, traces=2)


@script(calls=8, traces=8)
def test_a_running_mean_that_decides_and_a_log_of_mixed_types(s):
    s.between = lambda call: call == 4 and s.log.append(2)

    def step(x, y):
        s.log.append(s.loss(x, y).item())
        s.train(s.loss(x, y) * (2 if sum(s.log) / len(s.log) > 1 else 3))
        return max(s.log)

    return step


@pytest.mark.parametrize(
    "figure", [statistics.stdev, lambda log: max(log[-3:-1]), lambda log: log[-3] + log[2]]
)
def test_a_log_that_is_cleared_and_then_too_short(figure):
    def or_nothing(log):
        try:
            return figure(log)
        except (ValueError, IndexError):
            return None

    def scene(s):
        s.between = lambda call: call == 5 and s.log.clear()
        return logging_with(or_nothing, [])(s)

    check(scene, calls=11, traces=8)
