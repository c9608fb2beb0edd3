/** `fleet --refresh` sets this on a pod. Any change to a pod makes the kubelet bring its volumes up to date. */
export const REFRESH_ANNOTATION = 'certferry/refreshed-at';

/** Where that annotation lies in the volume of a mounted source. No key of a Secret can have this name. */
export const REFRESH_MARK = '@certferry/refreshed-at';
