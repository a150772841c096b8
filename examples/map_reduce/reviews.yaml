product: the folding bicycle
reviews:
  - It folds in ten seconds. I take it on the train every day.
  - The saddle is hard. After an hour I had to walk.
  - Light enough to carry upstairs. The bell is a bit quiet.
