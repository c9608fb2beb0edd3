export { findTarget, type SignalTarget } from './target.ts';
