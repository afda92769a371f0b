"""What only this SDK has. test/languages holds the cases that all SDKs share."""

import asyncio
import threading
import unittest
from dataclasses import dataclass, field
from typing import Any, Literal

from admitgate import Match, invalid
from admitgate._json import diff, encode_patch
from admitgate._params import decode_params
from admitgate._threads import ThreadShare, threads


@dataclass
class Limit:
    name: str
    share: float = 1


@dataclass
class Params:
    limits: list[Limit] = field(default_factory=list)
    labels: dict[str, str] = field(default_factory=dict)
    level: Literal["low", "high"] = "low"
    count: int | None = None


class TestParams(unittest.TestCase):
    def test_nested_types(self) -> None:
        params = decode_params(Params, b'{"limits": [{"name": "a", "share": 2}], "count": null, "level": "high"}')
        self.assertEqual(params, Params(limits=[Limit("a", 2)], level="high"))
        self.assertEqual(decode_params(Params, b""), Params())

    def test_a_fault_names_its_field(self) -> None:
        for data, message in {
            b'{"limits": "a"}': "params.limits: must be a list",
            b'{"limits": [{}]}': "params.limits[0].name: is required",
            b'{"limits": [{"name": "a", "x": 1}]}': 'params.limits[0]: unknown field "x"',
            b'{"labels": {"a": 1}}': "params.labels.a: must be a string",
            b'{"count": true}': "params.count: must be an integer",
            b'{"level": "Low"}': 'params.level: must be one of "low", "high"',
            b"[]": "params: must be an object",
        }.items():
            with self.subTest(data), self.assertRaises(ValueError) as raised:
                decode_params(Params, data)
            self.assertEqual(str(raised.exception), message)


class TestDiff(unittest.TestCase):
    def test_true_is_not_one(self) -> None:
        self.assertEqual(encode_patch(list(diff([1], [True]))), b'[{"op":"replace","path":"/0","value":true}]')

    def test_an_insertion_or_a_removal_leaves_the_other_items_alone(self) -> None:
        self.assertEqual(encode_patch(list(diff([1, 2], [0, 1, 2]))), b'[{"op":"add","path":"/0","value":0}]')
        self.assertEqual(encode_patch(list(diff([1, 2, 3], [1, 3]))), b'[{"op":"remove","path":"/1"}]')


class TestMatch(unittest.TestCase):
    def test_one_that_could_never_match_is_refused(self) -> None:
        faults: list[tuple[list[str], dict[str, Any], str]] = [
            (["core", "v1", "pods"], {}, "not a group"),
            (["v1", "pods"], {}, "needs a group, a version and a resource"),
            (["", "v1", "Pod"], {}, "lower-case plural"),
            (["", "v1", "pods"], {"operations": "DELETE"}, "not one of CREATE"),
        ]
        for names, options, message in faults:
            with self.subTest(message), self.assertRaisesRegex(ValueError, message):
                Match(*names, **options)


class InvalidTest(unittest.TestCase):
    def test_no_mapping_is_no_allow(self) -> None:
        forgotten: Any = None
        with self.assertRaises(TypeError):
            invalid(forgotten)


class TestThreads(unittest.IsolatedAsyncioTestCase):
    async def test_several_hung_params_leave_threads_for_another_and_for_setup(self) -> None:
        released = threading.Event()
        shares = [ThreadShare() for _ in range(3)]
        calls = [asyncio.create_task(share.run(released.wait)) for share in shares for _ in range(300)]
        try:
            await asyncio.sleep(0)
            setup = asyncio.wrap_future(threads.submit(lambda: True))
            self.assertTrue(all(await asyncio.wait_for(asyncio.gather(ThreadShare().run(lambda: True), setup), 30)))
        finally:
            released.set()
            await asyncio.gather(*calls)

    async def test_the_hung_handlers_of_one_params_leave_threads_for_another(self) -> None:
        released = threading.Event()
        hung = ThreadShare()
        try:
            # The threads of the first round run on after their calls have been given up.
            for _ in range(3):
                calls = [asyncio.create_task(hung.run(released.wait)) for _ in range(600)]
                await asyncio.sleep(0)
                self.assertTrue(await asyncio.wait_for(ThreadShare().run(lambda: True), 60))
                for call in calls:
                    call.cancel()
        finally:
            released.set()
        self.assertTrue(await asyncio.wait_for(hung.run(lambda: True), 60))
