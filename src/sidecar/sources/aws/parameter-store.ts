import { GetParameterCommand, SSMClient } from '@aws-sdk/client-ssm';
import { garbled, isError } from './aws-errors.ts';
import { readingOfValue } from './fields.ts';
import { absent, type Service } from './service.ts';

export const service: Service<SSMClient> = {
  noun: 'parameter',
  Client: SSMClient,
  actions: 'ssm:GetParameter',
  intervals: 1,

  async read(client, origin) {
    const request = { Name: origin.version ? `${origin.id}:${origin.version}` : origin.id, WithDecryption: true };
    try {
      const { Parameter: parameter = {} } = await client.send(new GetParameterCommand(request));
      const { Name: name, Value: value, Version: version, LastModifiedDate: modified } = parameter;
      if (!name || value === undefined || version === undefined) throw garbled();
      const createdAt = modified?.getTime() ?? 0;
      return {
        reading: readingOfValue(name, String(version), value, origin),
        // A parameter that is deleted and made again counts from 1 again.
        revision: { id: `${version}@${createdAt}`, createdAt },
      };
    } catch (error) {
      if (isError(error, 'ParameterNotFound')) return absent();
      if (isError(error, 'ParameterVersionNotFound')) return absent('has no such version or label. Correct it');
      throw error;
    }
  },

  /** Without a version or a label, a name gives its newest value, so there is no such thing as a rollback. */
  standing: (_, { id }) => Promise.resolve(/:[\w.-]+$/.test(id) ? 'unknown' : 'unseen'),
};
