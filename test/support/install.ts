// `npm run tools [-- SET...]` fetches the tests' programs without running any test.
import { installTools } from './tools.ts';

const sets = process.argv.slice(2);
if (installTools(sets.length > 0 ? sets : undefined).length > 0) throw new Error('Install micromamba first.');
