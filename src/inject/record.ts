export { recordOf } from '../api/injected-pod.ts';
