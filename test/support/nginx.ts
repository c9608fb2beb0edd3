/** The directives that keep nginx out of /var, where a test may not write. They belong in its `http` block. */
export const temporaryPaths = (folder = '/tmp/nginx') =>
  ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map((use) => `${use}_temp_path ${folder};`).join(' ');
