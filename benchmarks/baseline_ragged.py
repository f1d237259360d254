"""What a researcher would write in place of `gate check` for a log of trials in two groups."""

import pandas as pd
from scipy import stats

trials = pd.read_csv("results.csv").drop_duplicates(["person", "trial"], keep="last")
means = trials[trials["rt"] < 2000].groupby(["group", "person"])["rt"].mean()
print(stats.ttest_ind(means["b"], means["a"], equal_var=False, alternative="greater").pvalue < 0.05)
