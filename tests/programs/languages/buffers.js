const kept = [];
function keepBuffer() { kept.push(Buffer.alloc(65536, 1)); }
function serve() { for (let i = 0; i < 100; i++) keepBuffer(); }
process.stdin.on('data', () => { serve(); console.log('ready'); });
console.log('ready');
