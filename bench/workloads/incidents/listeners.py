"""Each request adds a listener to a shared engine, and the listener's closure keeps the handler."""

import asyncio
import sys

import tornado.web
from sqlalchemy import create_engine, event, text

engine = create_engine("sqlite://")


class Order(tornado.web.RequestHandler):
    def get(self):
        def audit(connection):
            self.set_header("X-Rolled-Back", "1")

        event.listen(engine, "rollback_twophase", lambda *arguments: audit(arguments[0]))
        with engine.connect() as connection:
            self.write(str(connection.execute(text("select 1")).scalar()))


async def main():
    tornado.web.Application([("/", Order)]).listen(int(sys.argv[1]), "127.0.0.1")
    await asyncio.Event().wait()


asyncio.run(main())
