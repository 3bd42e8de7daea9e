// Types for `tsc`. The server does not serve this file, and the wheel does not contain it.

// API messages. Each interface has the name of its schema in /openapi.json.

export type Source = "link" | "prolific" | "sona";
export type OfferChoice = "low" | "high";
export type Choice = OfferChoice | "yes" | "no";
export type TrialKind = "decision" | "prediction" | "rating" | "acceptance";
export type LeaveReason = "withdrawn" | "screened_out";

export interface Join {
  participant: string;
  key: string;
  consent?: boolean | null;
  source?: Source;
  recruiter_study?: string | null;
  submission?: string | null;
  pilot?: string | null;
  create?: boolean;
}

export interface Offer {
  reward_low: number;
  cost_low: number;
  reward_high: number;
  cost_high: number;
}

export interface TrialView {
  index: number;
  block: string;
  phase: string;
  kind: TrialKind;
  position: number;
  phase_length: number;
  progress: number;
  offer: Offer | null;
  low_side: "left" | "right" | null;
  item: string | null;
  attribute: string | null;
}

export interface Feedback {
  other_choice: OfferChoice;
}

export interface EffortDue {
  index: number;
  block: string;
  level: number;
}

export interface Reply {
  trial: TrialView | null;
  feedback: Feedback | null;
  effort: EffortDue | null;
}

export interface BonusView {
  amount: number;
  currency: string;
  delay_days: number;
  zero_reason: "missed" | "gamble_lost" | "effort_failed" | "zero_reward" | null;
}

export interface Exit {
  next_step:
    | "complete"
    | "keep_code"
    | "submit_code"
    | "return_submission"
    | "ask_about_credit"
    | "follow_link"
    | "close_page";
  redirect_url: string | null;
}

export interface Ending extends Exit {
  code: string | null;
  debrief_html: string | null;
  bonus: BonusView | null;
}

export interface SessionView {
  trial: TrialView | null;
  /** Only the client sets "full". */
  status: "active" | "finished" | "declined" | "expired" | LeaveReason | "full";
  pilot: boolean;
  steps: string[];
  failed_checks: Record<string, number>;
  calibrations: Record<string, Calibration>;
  effort: EffortDue | null;
  ending: Ending | null;
}

export interface Joined extends SessionView {
  id: string;
  token: string;
}

export interface Step {
  kind: "step";
  name: string;
}

export interface ComprehensionAttempt {
  kind: "comprehension";
  name: string;
  passed: boolean;
}

export interface Calibration {
  kind: "calibration";
  block: string;
  maximum: number;
  unit?: string;
  device?: string | null;
}

export interface Exertion {
  kind: "effort";
  index: number;
  achieved: number;
  reached: boolean;
}

export interface ClientError {
  kind: "error";
  message: string;
}

export type SessionEvent = Step | ComprehensionAttempt | Calibration | Exertion | ClientError;

export type Localization = {
  locale: string;
  direction: "ltr" | "rtl";
  wording: Record<string, string>;
};

export interface Entrance extends Localization {
  title: string | null;
  status: "draft" | "open" | "paused" | "closed" | "full";
  consent_html: string | null;
  exits: Record<Source, Exit>;
}

export interface Question {
  question: string;
  options: string[];
  answer: string;
}

export interface PhaseView {
  name: string;
  kind: TrialKind;
  instructions_html: string[];
  questions: Question[];
}

export interface TappingView {
  seconds: number;
  calibration_rounds: number;
}

export interface CostView {
  type: "delay" | "effort" | "risk";
  largest: number;
  unit: string | null;
  tapping: TappingView | null;
}

export interface Item {
  name: string;
  picture: string | null;
}

export interface AttributeView {
  name: string;
  question: string;
  low: string;
  high: string;
}

export interface RatingView {
  items: Item[];
  attributes: AttributeView[];
  scale: number;
}

export interface BlockView {
  name: string;
  phases: PhaseView[];
  pause_ms: number;
  feedback_ms: number;
  time_limit_ms: number | null;
  break_every: number | null;
  practice: Offer[];
  cost: CostView | null;
  rating: RatingView | null;
}

export interface Presentation extends Localization {
  title: string;
  version: number;
  currency: string;
  attempts: number | null;
  exit: Exit;
  blocks: BlockView[];
}

// The client's own types.

export type SessionCredentials = Pick<Joined, "id" | "token">;
export type ParticipantCredentials = Pick<Join, "participant" | "key" | "recruiter_study">;
export type LinkOptions = Partial<Omit<Join, "consent" | "create">> & {
  resume?: SessionCredentials;
};
export type JoinOptions = Partial<Join> & LinkOptions & { study: string; server?: string };

export type PracticeTrial = Pick<TrialView, "block" | "phase" | "kind" | "offer" | "low_side"> &
  Partial<TrialView>;
export type Trial = TrialView | PracticeTrial;
/** `practice` is true if the answer will not be sent. */
export type ShownTrial = Trial & { practice?: boolean };

export type AnswerInput = { choice?: Choice; rating?: number };
/** `event.timeStamp` ends the response time. Only the first call counts. */
export type Respond = (input: AnswerInput, event?: Event) => void;
export type Answer = {
  choice: Choice | null;
  rating?: number;
  rt_ms: number | null;
  lost_focus: boolean;
};
/** `answerTime` is on the scale of `performance.now()`. */
export type TimedAnswer = { answer: Answer; answerTime: number };

export type EffortResult = Pick<Exertion, "achieved" | "reached">;
export type SaveProgress = (progress: EffortResult) => void;

export type TrialResult = {
  trial: TrialView;
  answer: Answer;
  stored: boolean;
  feedback: Feedback | null;
  effort: (EffortResult & { level: number }) | null;
};

/** Renders a session's trials. docs/clients.md says when each method is called. */
export type Display = {
  prepare?(trial: TrialView): void | Promise<void>;
  show(trial: ShownTrial, respond: Respond): void;
  mark?(trial: Trial, answer: Answer): void;
  feedback?(trial: Trial, answer: Answer, feedback: Feedback): void;
  clear?(): void;
  exert?(effort: EffortDue, saveProgress: SaveProgress): Promise<EffortResult>;
  savesEffortProgress?: boolean;
  showInterruptedEffort?(effort: EffortDue): void | Promise<void>;
};
