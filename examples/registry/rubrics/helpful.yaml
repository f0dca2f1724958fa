# For a task that names `rubric: helpful`, and whose suite has judges.
dimensions:
  correct: "Agrees with today's policy: {{ expected }}"
  courteous: Is polite, and says what to do next.
