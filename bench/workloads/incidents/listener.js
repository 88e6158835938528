// listener.js, with PORT set: after an error, openUpload's listener keeps its Buffer. The cache of
// thumbnails is bounded.
const http = require('http'), zlib = require('zlib'), {EventEmitter} = require('events');
const config = new EventEmitter();
config.setMaxListeners(0);
const cache = new Map();
function readBody(req) {
    return new Promise(res => {
        const cs = [];
        req.on('data', c => cs.push(c));
        req.on('end', () => res(Buffer.concat(cs)));
    });
}
function scratch(n) {
    return Buffer.alloc(n);
} // shared helper
function thumbnail(id) {
    const b = scratch(40000);
    cache.set(id, b);
    if (cache.size > 300)
        cache.delete(cache.keys().next().value);
    return b;
}
function openUpload(res) {
    const window = scratch(32768);
    const onReload = () => window.fill(0);
    config.on('reload', onReload);
    res.on('finish', () => {
        if (res.statusCode === 200)
            config.off('reload', onReload);
    }); // BUG: not on errors
    return window;
}
async function handle(req, res) {
    const body = await readBody(req);
    const id = +req.url.slice(1);
    const w = openUpload(res);
    body.copy(w);
    const out = zlib.gzipSync(thumbnail(id));
    res.statusCode = id % 5 ? 200 : 400;
    res.end(out);
}
http.createServer(handle).listen(+process.env.PORT, '127.0.0.1');
