// What a survey is asked to do, and what it says that each listener showed of one bundle's leaves and CAs.
import type { Warning } from '../../api/conditions.ts';
import type { ListenerOwner } from '../../api/status-schema.ts';
import type { Leaf, SetContents } from '../bundle/plan-types.ts';
import type { Sighting } from './leaf-search.ts';

interface AtListener {
  readonly label: string;
  readonly owner: ListenerOwner;
  readonly files: readonly string[];
}

export interface LeafSighting extends Sighting, AtListener {
  readonly leaf: Leaf;
  /** Whether the application's reload should change it. Where its owner does not show, that is told from its port. */
  readonly belongsToApplication: 'yes' | 'likely' | 'unlikely' | 'no';
}

export interface CaSighting extends AtListener {
  readonly result: 'new' | 'old';
}

export interface Survey {
  readonly leaves: readonly LeafSighting[];
  readonly caLists: readonly CaSighting[];
  /** Wildcard leaves that a listener may present under a name that was not tried. */
  readonly unreached: readonly Leaf[];
  /** What is wrong, if it concerns no one listener. */
  readonly problem?: Warning;
  /** That of the pod's listeners, when the survey began. */
  readonly generation: number;
}

export type Depth = 'quick' | 'usual' | 'thorough';

export interface SurveyRequest {
  readonly contents: SetContents;
  /** The container that the application's signal went to, if that shows. */
  readonly container?: string;
  /**
   * `quick` is for a trial's check: it asks for no CAs, and does not wait for a port that never answers. `thorough`
   * confirms each good answer by every name, and often enough to meet every worker.
   */
  readonly depth: Depth;
}
