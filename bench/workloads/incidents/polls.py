"""An aiohttp service that starts a task for each request, which waits for a reply that never comes."""

import asyncio
import sys

from aiohttp import web


async def await_receipt(body, receipts):
    receipts[id(body)] = asyncio.get_running_loop().create_future()
    await receipts[id(body)]


async def order(request):
    asyncio.create_task(await_receipt([str(number) * 20 for number in range(100)], request.app["receipts"]))
    return web.Response(text="ok")


def main():
    app = web.Application()
    app["receipts"] = {}
    app.router.add_get("/{id}", order)
    web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]), print=None)


main()
