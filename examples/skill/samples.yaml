- input: "Review: The soup was hot and full of flavour."
  assertions: [{type: contains, value: positive}, {type: not_contains, value: negative}]
- input: "Review: The soup was cold and tasted of nothing."
  assertions: [{type: contains, value: negative}, {type: not_contains, value: positive}]
- input: "Review: Our waiter was kind and quick."
  assertions: [{type: contains, value: positive}, {type: not_contains, value: negative}]
- input: "Review: We waited an hour for a table we had booked."
  assertions: [{type: contains, value: negative}, {type: not_contains, value: positive}]
- input: "Review: Best pizza I have had in years."
  assertions: [{type: contains, value: positive}, {type: not_contains, value: negative}]
- input: "Review: Worst burger in town."
  assertions: [{type: contains, value: negative}, {type: not_contains, value: positive}]
- input: "Review: We will be back next week."
  assertions: [{type: contains, value: positive}, {type: not_contains, value: negative}]
- input: "Review: I will not be going back."
  assertions: [{type: contains, value: negative}, {type: not_contains, value: positive}]
- input: "Review: Lovely terrace, and fair prices."
  assertions: [{type: contains, value: positive}, {type: not_contains, value: negative}]
- input: "Review: Tiny portions at silly prices."
  assertions: [{type: contains, value: negative}, {type: not_contains, value: positive}]
- input: "Review: The bread alone is worth the trip."
  assertions: [{type: contains, value: positive}, {type: not_contains, value: negative}]
- input: "Review: There was a hair in my salad."
  assertions: [{type: contains, value: negative}, {type: not_contains, value: positive}]
- input: "Review: Not a single dish let us down."
  assertions: [{type: contains, value: positive}, {type: not_contains, value: negative}]
- input: "Review: The staff ignored us all evening."
  assertions: [{type: contains, value: negative}, {type: not_contains, value: positive}]
- input: "Review: They remembered my allergy without being asked."
  assertions: [{type: contains, value: positive}, {type: not_contains, value: negative}]
- input: "Review: Too loud to hear my own friends."
  assertions: [{type: contains, value: negative}, {type: not_contains, value: positive}]
- input: "Review: The children cleared their plates."
  assertions: [{type: contains, value: positive}, {type: not_contains, value: negative}]
- input: "Review: The chicken was raw in the middle."
  assertions: [{type: contains, value: negative}, {type: not_contains, value: positive}]
- input: "Review: A calm room and excellent coffee."
  assertions: [{type: contains, value: positive}, {type: not_contains, value: negative}]
- input: "Review: They added drinks we never ordered to the bill."
  assertions: [{type: contains, value: negative}, {type: not_contains, value: positive}]
- input: "Review: I expected little and left delighted."
  assertions: [{type: contains, value: positive}, {type: not_contains, value: negative}]
- input: "Review: It used to be good."
  assertions: [{type: contains, value: negative}, {type: not_contains, value: positive}]
- input: "Review: Fresh fish, cooked just right."
  assertions: [{type: contains, value: positive}, {type: not_contains, value: negative}]
- input: "Review: Sticky tables and a dirty floor."
  assertions: [{type: contains, value: negative}, {type: not_contains, value: positive}]
