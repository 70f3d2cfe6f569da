"""The fault drill: would this project notice?"""
