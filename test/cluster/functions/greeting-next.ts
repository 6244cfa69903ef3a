import { greetingWith } from './greeting.ts';

export default greetingWith('!!!');
