# Who may evaluate, and what a procedure must show.
policy:
  id: triage-policy
  algorithm: anytime_betting_v1
  evaluator_id: dev # The subject of the key that "tenure dev" makes.
  evaluation_contract: right-queue-v1
  qualification_trials: 400 # At most. The rule stops as soon as it knows.
  confidence_delta: 0.05
  min_improvement: 0
  min_candidate_utility: 0.6
  max_cost_units: 0.05
  max_latency_ms: 10000
  max_failure_streak: 5

# The setting of the comparison, and what there is to beat.
context:
  id: triage
  task: Route a support ticket to its queue
  baseline_revision: triage-v1
  evaluation_contract: right-queue-v1

# The candidate.
procedure:
  id: triage-v2
  instructions: |
    Quote the sentence in which the customer asks for something.
    Choose the queue that can grant that request, whatever else the ticket mentions.
  source_refs: [tuning-tickets]
