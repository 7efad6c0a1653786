"""Draw sequences from a model, freely or under rules such as "ends with 'a'".

A call of `Model.sample` flows through these files:

1. `request` checks the options.
2. `plan` calls `rules` to turn options such as `suffix` into an automaton over token ids (see
   `automata`), or explains why the request cannot be met. `drawing` then runs the steps below.
3. `free/` draws from the model as it is, and drops the samples that break a rule. Most requests
   end here.
4. If it drops too many, `guided/` draws the rest. It works out how likely each next token is to
   lead to a sample that obeys the rules, and draws in proportion. Both ways are exact.
5. `samples` turns the ids into text. `collection` drops copies if asked to, and keeps the rest.

Both samplers take the next token's probabilities from `distribution`, which applies temperature,
top-k and top-p, and their random numbers from `randomness`. `repeated` keeps plans and free
samplers from one call to the next.

A model with no plain tables, such as a blend, takes `stepwise` in place of steps 3 and 4.
"""
