// Prints one object of the API server. An `import` of the module would load all of `fetch`, and flatter certferry.
const { get } = process.getBuiltinModule('node:https');

const [url, ca, token] = process.argv.slice(2);
get(url, { ca, agent: false, headers: { authorization: `Bearer ${token}` } }, (reply) => reply.pipe(process.stdout));
