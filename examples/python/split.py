"""A pystorm bolt that splits text into words."""

from pystorm import Bolt, Tuple


class Split(Bolt):
    def process(self, tup: Tuple) -> None:
        for word in tup.values.text.split():
            self.emit([word])


Split().run()
