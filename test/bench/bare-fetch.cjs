// Prints one object of the API server. It is CommonJS, as certferry's build is, since that starts sooner.
const [url, ca, token] = process.argv.slice(2);
const options = { ca, agent: false, headers: { authorization: `Bearer ${token}` } };
require('node:https').get(url, options, (reply) => reply.pipe(process.stdout));
