"""The simulation study of Suesse and Chambers (2013), repeated with the product's own estimators."""
