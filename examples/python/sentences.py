"""A pystorm spout that emits the sentences in its configuration, and again those that fail."""

from typing import Any

from pystorm import Spout


class Sentences(Spout):
    def initialize(self, conf: dict[str, Any], context: dict[str, Any]) -> None:
        self.sentences: list[str] = conf["sentences"]
        self.unsent = list(range(len(self.sentences)))

    def next_tuple(self) -> None:
        if self.unsent:
            number = self.unsent.pop()
            self.emit([self.sentences[number]], tup_id=number)

    def fail(self, tup_id: int) -> None:
        self.unsent.append(tup_id)


Sentences().run()
