"""The methods of Wu 2015 and Liu et al. 2016, kept to compare with the default networks."""
