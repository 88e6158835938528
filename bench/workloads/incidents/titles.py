"""Each title is one of lxml's smart strings, which keeps its whole document."""

import time

from lxml import etree

FEED = "<feed><title>news</title>" + '<entry key="1">text</entry>' * 100 + "</feed>"
titles: list[str] = []
while True:
    titles.append(etree.fromstring(FEED).xpath("/feed/title/text()")[0])
    time.sleep(0.03)
