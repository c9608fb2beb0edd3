export { takesReferences } from '../config/settings.ts';
