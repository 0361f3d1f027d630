"""What a step only logs costs it no new trace, also when each epoch brings a new log."""

import csv
import io
import json
import warnings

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
