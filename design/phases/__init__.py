"""The phase types, which select the next trial and update the posteriors after an answer."""
