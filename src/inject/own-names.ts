export { podNamesOf, rulesForReplicas } from './rules.ts';
