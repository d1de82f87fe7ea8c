"""What is known of a finding's host besides its address: its names, its user, and what it downloaded.

`facts` keeps these from the events of a timeline and adds them to each finding. `naming` and `downloads` choose them.
"""
