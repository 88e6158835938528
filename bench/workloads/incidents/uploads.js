// uploads.js PORT: keepUpload keeps a Buffer for each request; scratch holds nothing.
const http = require('http');
const pending = [], meta = new Map();
function keepUpload(u) {
    pending.push(Buffer.alloc(65536, 1));
}
function keepMeta(u) {
    meta.set(meta.size, {u, tags : Array.from({length : 200}, (_, i) => u + i)});
}
function scratch() {
    return Buffer.alloc(32768, 2).length;
}
http.createServer(function handle(q, r) {
        keepUpload(q.url);
        keepMeta(q.url);
        r.end('' + scratch());
    })
    .listen(+process.argv[2], '127.0.0.1');
