export { IMAGE_NAME } from './pod-spec.ts';
