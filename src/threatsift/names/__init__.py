"""What is known about host names and URLs without a model. Nothing here uses the network.

1. `defanging` undoes an analyst's spelling, and `urls` parses, unwraps and cuts up URLs.
2. `suffixes` finds a name's registered domain, and `domains` says what kind of site that is.
   `established` knows the many sites that have lasted, and `common_hosts` asks the same of a single name.
3. `brands` knows who owns a site, `likeness` measures how closely a text spells a name, and `lookalikes` uses both.

All the lists are data files in `lists`, and `matching` applies the regular expressions among them.
"""
